"""A Hugging Face Trainer task that knows nothing of a change of size: resized_trainer.py [VARIANT...].

tokens  is a language model, whose loss is averaged over a step's tokens
lengths groups its samples by length, and so cannot follow
saves   resumes from its own checkpoints
"""

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments, set_seed
from transformers.trainer_utils import get_last_checkpoint

from devices import BACKEND, DEVICE
from oracle import RUN, VARIANT, Samples
from resized import ACCUMULATION, BATCH, EPOCHS, SAMPLES, VALIDATED, conclude, happens, network, take_pass


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = network()

    def forward(self, inputs, labels):
        outputs = self.layers(inputs)
        return {"loss": torch.nn.functional.mse_loss(outputs, labels), "outputs": outputs}


def texts(count):
    """They differ in their number of tokens that count."""
    rows = torch.randint(20, (count, 10), generator=torch.Generator().manual_seed(count))
    labels = [row.masked_fill(torch.arange(10) > 1 + i % 8, -100) for i, row in enumerate(rows)]
    return [{"index": i, "input_ids": row, "labels": labels[i]} for i, row in enumerate(rows)]


class Recording(Trainer):
    def compute_loss(self, model, inputs, *args, **kwargs):
        if model.training:
            take_pass(self.state.global_step + 1, inputs["index"], self.optimizer)
        return super().compute_loss(model, {k: v for k, v in inputs.items() if k != "index"}, *args, **kwargs)


class Events(TrainerCallback):
    def on_log(self, args, state, control, logs, **_):
        for name in sorted(
            logs.keys() & {"loss", "grad_norm", "eval_loss", "eval_score", "epoch", "num_input_tokens_seen"}
        ):
            happens(f"logs {name} with {min(logs)}", state.global_step, logs[name])

    def on_epoch_end(self, args, state, control, **_):
        happens("epoch ends", state.global_step)

    def on_save(self, args, state, control, **_):
        if state.global_step % 4 == 0:
            happens("saves", state.global_step)


def score(predicted):
    """It depends on the rows' number and order."""
    return {"score": sum(i * row.mean().item() for i, row in enumerate(predicted.predictions)) / VALIDATED}


def main():
    set_seed(1)
    model, data = Model(), Samples
    if "tokens" in VARIANT:
        calm = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0, "bos_token_id": 0, "eos_token_id": 0}
        model, data = GPT2LMHeadModel(GPT2Config(vocab_size=20, n_embd=16, n_layer=1, n_head=2, **calm)), texts
    arguments = TrainingArguments(
        RUN / "checkpoints",
        num_train_epochs=EPOCHS,
        per_device_train_batch_size=BATCH,
        per_device_eval_batch_size=2,
        gradient_accumulation_steps=ACCUMULATION,
        learning_rate=0.001,
        adam_epsilon=1e-5,
        eval_strategy="epoch",
        logging_steps=3,
        save_steps=4,
        save_total_limit=2,
        include_num_input_tokens_seen="tokens" in VARIANT,
        train_sampling_strategy="group_by_length" if "lengths" in VARIANT else "random",
        remove_unused_columns=False,
        use_cpu=DEVICE == "cpu",
        ddp_backend=BACKEND,
        report_to="none",
        disable_tqdm=True,
    )
    trainer = Recording(
        model,
        arguments,
        train_dataset=data(SAMPLES),
        eval_dataset=data(VALIDATED),
        compute_metrics=score,
        callbacks=[Events()],
    )
    resumes = "saves" in VARIANT and (RUN / "checkpoints").is_dir()
    trainer.train(get_last_checkpoint(RUN / "checkpoints") if resumes else None)
    happens("test", 0, trainer.predict(data(VALIDATED + 4)).metrics["test_loss"])
    conclude(model)


if __name__ == "__main__":
    main()
