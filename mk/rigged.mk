# SPDX-License-Identifier: BSD-3-Clause
# The program with clocks that a lab test can move, and packet buffers that it can take away.

units: $(BUILD)/rigged

$(BUILD)/obj/tests/lab/hoard.o: LANGUAGE += $(DPDK_FLAGS)

$(BUILD)/rigged: $(BUILD)/obj/tests/lab/clocked.o $(BUILD)/obj/tests/lab/hoard.o $(OBJECTS)
	@$(CC) $(CFLAGS) $(INSTRUMENT) $(LINK) $(LDFLAGS) -Wl,--wrap=engine_tick -o $@ $^ $(LIBS)
