"""diffusers, timm and torchvision."""

import diffusers
import pytest
import timm.loss
import timm.optim
import timm.utils
import torch
import torchvision
from jobs import agrees_with_the_cpu, assert_close, device, pictures, short
from torchvision import ops
from torchvision.models import detection

RESNET = "resnet18.a1_in1k"


@pytest.mark.parametrize("offloads", [pytest.param(False, marks=short), True])
def test_diffusers_draws_pictures(offloads):
    def job(on_cpu):
        pipe = diffusers.DDIMPipeline.from_pretrained("google/ddpm-cifar10-32")
        if offloads and not on_cpu:
            pipe.enable_model_cpu_offload()
        else:
            pipe.to(device(on_cpu))
        noise = torch.Generator().manual_seed(0)
        return pipe(2, noise, num_inference_steps=4, output_type="np").images

    agrees_with_the_cpu(job)


@torch.no_grad()
def test_diffusers_encodes_and_decodes():
    def job(on_cpu):
        vae = diffusers.AutoencoderKL.from_pretrained("stabilityai/sd-vae-ft-mse")
        return vae.to(device(on_cpu))(pictures(1, 128).to(vae.device) * 2 - 1).sample

    agrees_with_the_cpu(job)


@short
def test_timm_fine_tunes():
    def job(on_cpu):
        model = timm.create_model(RESNET, pretrained=True).to(device(on_cpu))
        optimizer = timm.optim.create_optimizer_v2(model, "lamb", lr=1e-4, weight_decay=0.01)
        average, images = timm.utils.ModelEmaV3(model), pictures(4, 128).to(device(on_cpu))
        labels, losses = torch.arange(4, device=images.device), []
        for _ in range(3):
            losses.append(timm.loss.LabelSmoothingCrossEntropy()(model(images), labels))
            optimizer.zero_grad()
            losses[-1].backward()
            optimizer.step()
            average.update(model)
        return torch.stack(losses), average(images)

    agrees_with_the_cpu(job)


def detection_operators(on_cpu):
    features = torch.randn(2, 8, 20, 20).to(device(on_cpu)).requires_grad_()
    corners = torch.rand(30, 2, 2).mul(19).sort(1).values.flatten(1)
    boxes, scores, shifts, kernel = (
        x.to(features.device)
        for x in (corners, torch.rand(30), torch.randn(2, 18, 18, 18), torch.randn(4, 8, 3, 3))
    )
    pools = (ops.roi_align, ops.roi_pool, ops.ps_roi_align, ops.ps_roi_pool)
    results = [pool(features, list(boxes.chunk(2)), 2) for pool in pools]
    results.append(ops.deform_conv2d(features, shifts, kernel))
    gradients = [torch.autograd.grad(x.square().sum(), features) for x in results]
    kept = ops.batched_nms(boxes, scores, (scores * 99).long() % 3, 0.3)
    return results, gradients, kept, ops.generalized_box_iou(boxes, boxes)


@short
@pytest.mark.falls_back
@pytest.mark.filterwarnings("ignore:torchvision.* ran on the CPU")
def test_torchvisions_detection_operators():
    agrees_with_the_cpu(detection_operators, 1e-5)
    assert all(x.startswith("torchvision::") for x in torch.ponte.stats()["fallbacks"])


@pytest.mark.falls_back
@pytest.mark.filterwarnings("ignore:torchvision.* ran on the CPU")
@pytest.mark.parametrize("pool", [ops.roi_align, ops.roi_pool])
def test_under_autocast_they_run_in_float32_as_on_cuda(pool):
    features, boxes = torch.randn(1, 2, 9, 9).bfloat16(), torch.tensor([[0, 1.3, 1.3, 6.1, 7.7]])
    with torch.autocast("ponte", torch.bfloat16):
        pooled = pool(features.to("ponte"), boxes.to("ponte"), 2)
    assert_close(pooled, pool(features.float(), boxes, 2).bfloat16(), 0)


@pytest.mark.falls_back
@pytest.mark.filterwarnings("ignore:torchvision.* ran on the CPU")
@torch.no_grad()
def test_mask_r_cnn_on_a_pretrained_backbone():
    """Its heads are random, so that many scores nearly tie. Only the best few are compared."""
    trunk = torchvision.models.resnet18()
    trunk.load_state_dict(timm.create_model(RESNET, pretrained=True).state_dict())
    backbone = detection.backbone_utils._resnet_fpn_extractor(trunk, 5)
    sizes = {"min_size": 160, "rpn_post_nms_top_n_test": 50, "box_detections_per_img": 5}
    model = detection.MaskRCNN(backbone, num_classes=3, **sizes).eval()
    expected = model(pictures(1, 160))
    assert len(expected[0]["boxes"]) == 5
    assert_close(model.to("ponte")(pictures(1, 160).to("ponte")), expected, 1e-3)
    assert torch.ponte.stats()["fallbacks"].keys() == {"torchvision::nms", "torchvision::roi_align"}
