"""An image in a form and a size that models take. This runs in the child process."""

import base64
import io

from stepwell.tools.workspace.documents.document import Unreadable, damaged

MAX_SIDE = 1568
MAX_IMAGE_BYTES = 2**20
FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")


def read_image(data: bytes) -> dict[str, object]:
    from PIL import Image, ImageOps

    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as original:
            facts: dict[str, object] = {"width": original.width, "height": original.height}
            if (frames := getattr(original, "n_frames", 1)) > 1:
                facts["note"] = f"Only the first of its {frames} frames or pages is shown."
            is_photo = original.format == "JPEG"
            original.draft(None, (MAX_SIDE, MAX_SIDE))
            upright = ImageOps.exif_transpose(original).convert("RGBA")
    except Image.DecompressionBombError:
        raise Unreadable("expands past the limit of 178 million pixels.") from None
    except (OSError, ValueError, SyntaxError):
        raise damaged("an image") from None
    upright.thumbnail((MAX_SIDE, MAX_SIDE))
    # A server may put black behind what is transparent, and so hide black text.
    picture = Image.new("RGB", upright.size, "white")
    picture.paste(upright, mask=upright)
    for form, quality in (("png", 0), ("jpeg", 85), ("jpeg", 50), ("jpeg", 20))[is_photo:]:
        picture.save(saved := io.BytesIO(), form, quality=quality)
        if saved.tell() <= MAX_IMAGE_BYTES:
            break
    return facts | {
        "image": f"data:image/{form};base64,{base64.b64encode(saved.getvalue()).decode()}"
    }
