"""The inbox, devices, maps and the audit log."""

from fastapi import APIRouter

router = APIRouter()
