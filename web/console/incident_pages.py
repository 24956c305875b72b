"""Dead letters, alerts and usage."""

from fastapi import APIRouter

router = APIRouter()
