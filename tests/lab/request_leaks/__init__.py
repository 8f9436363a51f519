# SPDX-License-Identifier: BSD-3-Clause
"""The parts of test_request_leaks.py.

    policies.py --> rules.py --> the gateway
    make_*.py --> client.py --> the gateway --> servers/ and tap.py --> oracle*.py

driver.py plays them together. The oracle follows the manual and shares nothing with the gateway's
source. When the two disagree, decide which is right before you change either.
"""
