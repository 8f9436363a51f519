# SPDX-License-Identifier: BSD-3-Clause
# Unit tests that put a function of their own in the place of a real one.

# This one seeds the engine's chance, wakes no reader, and counts the shortcut's frames.
$(BUILD)/unit/test_engine_leaks: private LINK += \
	-Wl,--wrap=random_bytes,--wrap=eventfd_write,--wrap=shortcut_take

$(BUILD)/unit/test_waiting_orders: private LINK += -Wl,--wrap=supervisor_send_when_due
