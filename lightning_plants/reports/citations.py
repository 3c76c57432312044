"""The publications that the Methods paragraph cites for a model's parts."""

import re

# By a pattern of the part's name; the first that matches counts.
_OF_PARTS = {
    "dinov2": "Oquab et al., 2023, arXiv:2304.07193",
    "mobilenetv4": "Qin et al., 2024, arXiv:2404.10518",
    "^mc(_resnet)?$": "Qi et al., 2022, doi:10.3390/plants11070838",
    "^resnet_light": "Plants 14(16), 2533, 2025, doi:10.3390/plants14162533",
    r"(^|/)resnet\d": "He et al., 2015, arXiv:1512.03385",
    "^shufflenet_v2_": "Yuan et al., 2023, doi:10.32604/phyton.2023.025343",
    "^shufflenet_v2$": "Ma et al., 2018, arXiv:1807.11164",
    "^res_swin$": "Deng et al., 2024, doi:10.1038/s41598-024-60179-3",
    "(^|/)swin_": "Liu et al., 2021, arXiv:2103.14030",
    "(^|_)mae$": "He et al., 2021, arXiv:2111.06377",
    "^timm/": "Wightman, 2019, PyTorch Image Models",
    "^fpn$": "Lin et al., 2016, arXiv:1612.03144",
    "^yolo$": "Redmon and Farhadi, 2018, arXiv:1804.02767",
    "^gfl$": "Li et al., 2020, Generalized Focal Loss",
    "^faster_rcnn$": "Ren et al., 2015, arXiv:1506.01497",
    "^mask_rcnn$": "He et al., 2017, arXiv:1703.06870",
    "^unet$": "Ronneberger et al., 2015, U-Net",
    "^AdamW$": "Loshchilov and Hutter, 2017, arXiv:1711.05101",
}


def cited(name: str) -> str:
    """A part's name, with its source in brackets where that is known."""
    source = next((text for pattern, text in _OF_PARTS.items() if re.search(pattern, name)), None)
    return f"{name} ({source})" if source else name
