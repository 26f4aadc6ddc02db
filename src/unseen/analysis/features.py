from unseen.deep.analysis.features import features_of

__all__ = ["features_of"]
