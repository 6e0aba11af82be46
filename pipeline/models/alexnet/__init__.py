"""The `alexnet` model."""

from pipeline.models.base.options import FineTuningOptions, LearningRate


class AlexNetOptions(FineTuningOptions):
    """Fine-tune AlexNet on images of the sketches."""

    learning_rate: LearningRate = 3e-4


OPTIONS = AlexNetOptions
