"""Whole-model benchmarks: a zoo of networks, and a comparison with other runtimes."""

import os
import sys

# A benchmark has no business reporting usage to the makers of the runtimes it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]  # Fails its import.
