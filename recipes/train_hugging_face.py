"""Fine-tuning an image classifier with the Hugging Face `Trainer`.

    python recipes/train_hugging_face.py data/ --model facebook/dinov2-small --output run/
    torchrun --nproc-per-node 2 recipes/train_hugging_face.py data/ --model ... --output run/

`--resume run/checkpoint-500` goes on with the very next sample, on any number of processes.
`--batch-size` is that of all together, since the `Trainer` counts its progress in steps.
"""

import argparse
import json
from pathlib import Path

import torch
from transformers import AutoModelForImageClassification, Trainer, TrainerCallback, TrainingArguments

from loaders import EvalTransform, ShardDataset, ShardLoader, TrainTransform

FIELDS = {"pixel_values": "image", "labels": "label"}


class ShardTrainer(Trainer):
    """Trains from a `ShardLoader`, which shares out the data itself and resumes without reading any."""

    def __init__(self, loader, **options):
        super().__init__(train_dataset=loader.dataset, callbacks=[SaveLoader()], **options)
        self.loader = loader

    def get_train_dataloader(self):
        return self.loader

    def get_resumed_dataloader(self, dataloader, num_batches):
        return dataloader  # which has loaded its state


class SaveLoader(TrainerCallback):
    def on_save(self, args, state, control, train_dataloader, **_):
        if state.is_world_process_zero:
            file = Path(args.output_dir, f"checkpoint-{state.global_step}", "loader.json")
            file.write_text(json.dumps(train_dataloader.state_dict()))


def accuracy(predicted):
    return {"accuracy": (predicted.predictions.argmax(1) == predicted.label_ids).mean()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="the output folder of `prep run`")
    parser.add_argument("--model", required=True, help="a name on the Hub, or a folder")
    parser.add_argument("--output", required=True, help="a folder for checkpoints")
    parser.add_argument("--resume", help="a checkpoint")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=64, help="of all processes together")
    parser.add_argument("--save-steps", type=int, default=500)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--size", type=int, default=224)
    args = parser.parse_args()
    if args.resume and not hasattr(Trainer, "get_resumed_dataloader"):
        parser.error("--resume would skip samples with this release of transformers; install 5.27 or later")

    training = TrainingArguments(
        args.output,
        num_train_epochs=args.epochs,
        save_steps=args.save_steps,
        seed=0,
        use_cpu=not torch.cuda.is_available(),
        ddp_find_unused_parameters=False,
        report_to="none",
    )
    training.per_device_train_batch_size, spare = divmod(args.batch_size, training.world_size)
    if spare:
        parser.error(f"--batch-size must be a multiple of the {training.world_size} processes")
    train = ShardDataset(args.data, "train", TrainTransform(args.size), fields=FIELDS)
    options = {"num_workers": args.workers, "seed": training.seed, "device": training.device}
    loader = ShardLoader(train, training.per_device_train_batch_size, **options)
    if args.resume:
        loader.load_state_dict(json.loads(Path(args.resume, "loader.json").read_text()))

    model = AutoModelForImageClassification.from_pretrained(
        args.model, id2label=dict(enumerate(train.classes)), ignore_mismatched_sizes=True
    )
    # The Trainer's own loader evaluates, since it gathers predictions and needs equal batches for that.
    val = ShardDataset(args.data, "val", EvalTransform(args.size), fields=FIELDS)
    trainer = ShardTrainer(loader, model=model, args=training, eval_dataset=val, compute_metrics=accuracy)
    trainer.train(args.resume)
    scores = trainer.evaluate()
    if trainer.is_world_process_zero():
        print(f"dataset {train.id}: val accuracy {scores['eval_accuracy']:.3f}")


if __name__ == "__main__":
    main()
