"""The backend of `torch.compile(model, backend="fuseprim")`."""

from fuseprim_torch._backend import backend
from fuseprim_torch._report import Left, Report, Taken, clear_reports, reports
from fuseprim_torch._runtime import forget_packed_weights

__all__ = ["Left", "Report", "Taken", "backend", "clear_reports", "forget_packed_weights", "reports"]
