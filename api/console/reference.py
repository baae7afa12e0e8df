"""`/docs`: Swagger UI from an installed package, so that it needs no other host."""

from importlib.resources import files
from typing import Literal

from fastapi import APIRouter, Request
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse, Response

router = APIRouter()


@router.get("/docs")
def read_reference(request: Request) -> HTMLResponse:
    root = request.scope.get("root_path", "").rstrip("/")
    return get_swagger_ui_html(
        title=f"{request.app.title} API",
        openapi_url=f"{root}/openapi.json",
        swagger_js_url=f"{root}/docs/swagger-ui-bundle.js",
        swagger_css_url=f"{root}/docs/swagger-ui.css",
        swagger_favicon_url=f"{root}/console/icon.svg",
    )


@router.get("/docs/swagger-ui{ending}")
def read_swagger_file(ending: Literal["-bundle.js", ".css"]) -> Response:
    content = files("fastapi_swagger.resources").joinpath(f"swagger-ui{ending}").read_bytes()
    return Response(content, media_type="text/css" if ending == ".css" else "text/javascript")
