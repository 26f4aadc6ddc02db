from unseen.deep.analysis.alignment import alignment

__all__ = ["alignment"]
