#pragma once

#include <infiniband/mlx5dv.h>

#include <array>
#include <cstdint>

namespace emulated::mlx5 {

struct Opcode {
  ibv_wr_opcode verbs;
  std::uint8_t in_wqe;
  std::uint8_t in_responder_cqe = MLX5_CQE_INVALID;
};

inline constexpr std::array<Opcode, 8> opcodes{{
    {IBV_WR_RDMA_WRITE, MLX5_OPCODE_RDMA_WRITE},
    {IBV_WR_RDMA_WRITE_WITH_IMM, MLX5_OPCODE_RDMA_WRITE_IMM, MLX5_CQE_RESP_WR_IMM},
    {IBV_WR_SEND, MLX5_OPCODE_SEND, MLX5_CQE_RESP_SEND},
    {IBV_WR_SEND_WITH_IMM, MLX5_OPCODE_SEND_IMM, MLX5_CQE_RESP_SEND_IMM},
    {IBV_WR_RDMA_READ, MLX5_OPCODE_RDMA_READ},
    {IBV_WR_ATOMIC_CMP_AND_SWP, MLX5_OPCODE_ATOMIC_CS},
    {IBV_WR_ATOMIC_FETCH_AND_ADD, MLX5_OPCODE_ATOMIC_FA},
    {IBV_WR_DRIVER1, MLX5_OPCODE_NOP},
}};

}  // namespace emulated::mlx5
