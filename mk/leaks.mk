# SPDX-License-Identifier: BSD-3-Clause
# The engine's leak test seeds the engine's chance, wakes no reader, and counts the shortcut's frames.

$(BUILD)/unit/test_engine_leaks: private LINK += \
	-Wl,--wrap=random_bytes,--wrap=eventfd_write,--wrap=shortcut_take
