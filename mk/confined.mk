# SPDX-License-Identifier: BSD-3-Clause
# The program of tests/lab/test_confinement.py. It takes every object, since roles register themselves.

lab-programs: $(BUILD)/confined

$(BUILD)/confined: $(BUILD)/obj/tests/lab/confined.o $(filter-out $(BUILD)/obj/gateway/cli/%,$(OBJECTS))
	@$(CC) $(CFLAGS) $(INSTRUMENT) $(LINK) $(LDFLAGS) -Wl,--wrap=seccomp_load -o $@ $^ $(LIBS)
