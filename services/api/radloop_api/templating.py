from typing import Any

from fastapi import Request, Response
from fastapi.templating import Jinja2Templates
from jinja2 import Environment, PackageLoader

from radloop.schemas.recipes import GENERATORS

_templates = Jinja2Templates(env=Environment(loader=PackageLoader("radloop_api"), autoescape=True))
_templates.env.globals["generators"] = {recipe.value: kind.title for recipe, kind in GENERATORS.items()}


def render(request: Request, page: str, status_code: int = 200, **context: Any) -> Response:
    context |= {"page": page, "server": request.app.state.backend.settings}
    return _templates.TemplateResponse(request, f"{page}.html", context, status_code)
