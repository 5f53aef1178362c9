#pragma once

// The `trap` setting: the NIC works at the moment that a doorbell is rung, on the thread that rings it. That also
// covers a program which writes the rings itself, and so calls no function that could be wrapped.
//
// A post writes the doorbell record, and then the doorbell register. One of the two is always write-protected. The
// fault on either one unprotects it and protects the other, so the write goes on, and every post faults on the
// register.

#include <cstddef>
#include <cstdint>

namespace emulated::mlx5 {

/// These do nothing without the setting.
void trap_register_page(const void* context, void* page, std::size_t length);
void release_register_pages(const void* context);
void trap_doorbell_record(std::uint64_t address);
void release_doorbell_record(std::uint64_t address);

}  // namespace emulated::mlx5
