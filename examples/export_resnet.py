"""Writes a pretrained ResNet-18 as an ONNX file for fine_tune_resnet. Needs timm and onnx."""

import argparse

import timm
import torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="the ONNX file to write")
    parser.add_argument("--model", default="resnet18.a1_in1k", help="its name in timm")
    options = parser.parse_args()
    torch.onnx.export(
        timm.create_model(options.model, pretrained=True).eval(),
        (torch.zeros(2, 3, 64, 64),),
        options.path,
        input_names=["images"],
        output_names=["logits"],
        dynamic_axes={"images": {0: "batch", 2: "height", 3: "width"}, "logits": {0: "batch"}},
        # Batch norms that were folded into the convolutions could not follow the new data.
        do_constant_folding=False,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
