# SPDX-License-Identifier: BSD-3-Clause
"""What the Helm chart runs beside the gateway. Its image has the libraries that this needs."""
