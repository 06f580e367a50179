"""HolisticTraceAnalysis on one trace: load, kernel breakdown and temporal breakdown."""

import sys
from pathlib import Path

from hta.trace_analysis import TraceAnalysis

trace = Path(sys.argv[1])
analysis = TraceAnalysis(trace_files={0: str(trace)}, trace_dir=str(trace.parent), include_last_profiler_step=True)
print(analysis.get_gpu_kernel_breakdown(visualize=False))
print(analysis.get_temporal_breakdown(visualize=False))
