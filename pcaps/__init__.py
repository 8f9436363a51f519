# SPDX-License-Identifier: BSD-3-Clause
"""Scenarios for `sallyport replay`. These packets are only ever written to files."""
