"""The inbox, devices, maps and the audit log."""

from fastapi import APIRouter

from . import map_pages

router = APIRouter()
router.include_router(map_pages.router)
