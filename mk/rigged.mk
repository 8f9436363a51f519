# SPDX-License-Identifier: BSD-3-Clause
# The programs with clocks that a lab test can move, packet buffers that it can take away, and cores
# that it can stall.

RIGGED := $(addprefix $(BUILD)/rig/,$(filter-out libexec/replay,$(PROGRAMS)))

lab-programs: $(RIGGED)

$(BUILD)/obj/tests/lab/hoard.o: LANGUAGE += $(DPDK_FLAGS)

$(BUILD)/rig/libexec/fastpath: $(BUILD)/obj/tests/lab/hoard.o $(BUILD)/obj/tests/lab/stall.o
$(BUILD)/rig/libexec/fastpath: private LINK += -Wl,--wrap=engine_tick,--wrap=batching_tick

$(RIGGED): $(BUILD)/obj/tests/lab/clocked.o $(BUILD)/libsallyport.a
	@$(link_program)
