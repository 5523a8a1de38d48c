"""seqpress as a stage of a Spark ML pipeline: fit on the driver, transform on the executors."""

from seqpress.spark.stages import SequenceEmbedder, SequenceEmbedderModel

__all__ = ["SequenceEmbedder", "SequenceEmbedderModel"]
