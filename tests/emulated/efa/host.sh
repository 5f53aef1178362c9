# shellcheck shell=bash
# The instances that the emulated EFA poses as. `run` sources this after ../host.sh.

pci_device=0xefa1 nics=1

# Returns 1 for a setting that is not about the host.
take_host_setting() {
  case $1 in
    p4d) pci_device=0xefa0 ;;
    p5) pci_device=0xefa1 ;;
    nics=*) nics=${1#*=} ;;
    *) return 1 ;;
  esac
}

# add_efa NUMBER
add_efa() {
  local bus=$((0x10 + 8 * $1)) slot guid
  printf -v slot 0000:%02x:1b.0 "$bus"
  printf -v guid 0000:00ff:fe00:%04x $(($1 + 1))
  add_pci_function "$slot" efa 0x1d0f "$pci_device" 0x020000
  add_rdma_device "rdmap${bus}s27" "$1" "$slot" "$guid"
  local device=${sys:?}/class/infiniband/rdmap${bus}s27
  put "$device" 'node_type=7: unspecified' node_guid=0000:0000:0000:0000 fw_ver=0.0.0.0
  put "$device/ports/1" link_layer=Unknown 'rate=100 Gb/sec (4X EDR)'
  mkdir "$device/ports/1/hw_counters"
  put "$device/ports/1/hw_counters" {tx,rx}_{bytes,pkts}=0 rx_drops=0 rdma_{read,write}_wr_err=0 lifespan=12
}

add_nics() {
  local number
  for ((number = 0; number < nics; ++number)); do
    add_efa "$number"
  done
}
