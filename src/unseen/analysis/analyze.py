from unseen.deep.analysis.analyze import analyze

__all__ = ["analyze"]
