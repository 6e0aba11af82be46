"""Networks on a GPU, from strokes to shard bytes, without Ray: python -m benchmarks.gpu [NETWORK@SIZE[=WEIGHTS] ...]"""

import argparse

import numpy as np
import torch
from torch.utils.data import DataLoader

from benchmarks import peers
from pipeline.diagnosis import benchmark
from pipeline.drawing import Ink, InkBatch
from pipeline.features import registry, weights
from pipeline.jobs import synthetic
from pipeline.sources import reading
from pipeline.sources.options import ReadOptions

CORES = torch.get_num_threads()


def measure_baseline_rates(
    name: str, size: int, inks: InkBatch, device: str, batch: int, seconds: float
) -> tuple[float, float]:
    """Return the rows per second of the library's own network in half precision: alone, and fed by Pillow."""
    layout = {"dtype": torch.float32 if device == "cpu" else torch.float16, "memory_format": torch.channels_last}
    network, channels = peers.build_image_network(name).eval().to(device, **layout), 1 if name == "sketchcnn" else 3

    def collate(drawings: list[Ink]) -> torch.Tensor:
        return torch.from_numpy(np.concatenate([peers.render_with_pillow(ink, size) for ink in drawings]))

    drawings_per_batch = max(1, batch * len(inks) // inks.n_strokes)
    pinned = device != "cpu"
    loader = DataLoader(
        list(inks),
        drawings_per_batch,
        num_workers=CORES,
        collate_fn=collate,
        pin_memory=pinned,
        persistent_workers=True,
    )

    @torch.inference_mode()
    def run_data_loader() -> int:
        batches = (peers.normalise_images(images.to(device, non_blocking=True)) for images in loader)
        return sum(len(network(images[:, :channels].to(**layout)).cpu()) for images in batches)

    images_on_device = torch.rand(batch, channels, size, size, device=device).to(**layout)
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        forward_rate = benchmark.measure_forward_rate(network, images_on_device, seconds)
    return forward_rate, benchmark.measure_rate(run_data_loader, 0)


def main(networks: list[str], inks: InkBatch, device: str, batch: int, seconds: float) -> None:
    print(
        f"{'CPU' if device == 'cpu' else torch.cuda.get_device_name(device)}, {CORES} cores, torch {torch.__version__}"
    )
    print(
        "| network | px | precision | error | rows/s | of its forward pass | of plain float16 | times the usual way |"
    )
    print("| --- " * 8 + "|")
    for network in networks:
        specification, _, origin = network.partition("=")
        name, _, size = specification.partition("@")
        state = weights.load_weights(registry.get_feature_type(name), origin or "imagenet")
        definition = registry.create_definition(name, None, {"size": int(size)}, state)
        ours = benchmark.measure_extraction(definition, state, inks, device, seconds)
        speed = ours.rows_per_second
        forward_rate, loader_rate = measure_baseline_rates(name, int(size), inks, device, batch, seconds)
        print(
            f"| `{name}` | {size} | {ours.precision} | {ours.error:.1e} | {speed:,.0f} "
            f"| {speed / ours.forward_rows_per_second:.0%} | {speed / forward_rate:.0%} | {speed / loader_rate:.1f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=["alexnet@224=random"], help="such as timm:resnet18.a1_in1k@96")
    parser.add_argument("--source", help="drawings; by default they are synthetic")
    parser.add_argument("--drawings", type=int, default=16_000, help="number of synthetic drawings")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--batch", type=int, default=1024, help="images in a batch of the plain network")
    parser.add_argument("--seconds", type=float, default=3, help="for each measurement")
    arguments = parser.parse_args()
    if arguments.source:
        drawings = [
            record.drawing
            for record in reading.read_sources([arguments.source], ReadOptions())
            if isinstance(record, reading.SourceDrawing)
        ]
    else:
        drawings = list(synthetic.generate_sketches(arguments.drawings // len(synthetic.SHAPES)))
    main(
        arguments.networks,
        InkBatch.from_inks([record.ink for record in drawings]),
        arguments.device,
        arguments.batch,
        arguments.seconds,
    )
