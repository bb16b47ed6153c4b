"""What the trainers of imputers share."""

from torch import Tensor

from dacmva.methods.paper.configs import AutoencoderConfig
from dacmva.nn.loop import NetworkTrainer
from dacmva.nn.losses import absolute_error, squared_error
from dacmva.nn.mlp import BatchedModule
from dacmva.nn.optimiser import Adam


class EncoderDecoderTrainer(NetworkTrainer):
    """Data: `train_rows` and `held_rows` for each fold, and `binary` if the modality is 0/1.

    With `last_epoch` it trains that far along the schedule of `epochs`, and keeps the result.
    """

    def assemble(
        self, encoder: BatchedModule, decoder: BatchedModule, config: AutoencoderConfig
    ) -> None:
        self.encoder, self.decoder, self.batch_size = encoder, decoder, config.batch_size
        self.networks = {"encoder": encoder, "decoder": decoder}
        parameters = [*encoder.parameters(), *decoder.parameters()]
        self.optimiser = Adam(parameters, config.learning_rate, config.weight_decay)
        self.optimisers, self.held_rows = [self.optimiser], self.by_member("held_rows")
        self.binary = bool(self.data["binary"])
        if "last_epoch" in self.data:
            self.last_epoch, self.picks_epoch = int(self.data["last_epoch"]), False

    def error(self, predicted: Tensor, actual: Tensor) -> Tensor:
        """The absolute error is least at the median, which for a rare mutation is always 0. So 0/1
        data take the squared error, which is least at the mutation's probability.
        """
        return (squared_error if self.binary else absolute_error)(predicted, actual)
