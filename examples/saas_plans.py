"""An API whose customers have plans. uvicorn saas_plans:app"""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, FastAPI, Header, HTTPException

from ratewell import Passage, Policy
from ratewell.fastapi import RateLimit

# One name on both plans, so a customer who upgrades keeps the month's usage.
PLANS = {
    "free": [Policy.token_bucket(3, 60).named("burst"), Policy.calendar(1_000, "month", "UTC").named("month")],
    "paid": [Policy.token_bucket(600, 60).named("burst"), Policy.calendar(1_000_000, "month", "UTC").named("month")],
}


@dataclass
class Customer:
    id: int
    plan: str


CUSTOMERS = {"free-key": Customer(1, "free"), "paid-key": Customer(2, "paid")}

app = FastAPI()
# By IP, before authentication, so that nobody can guess keys at leisure.
limiter = RateLimit(app, "1000/minute")


async def current_customer(x_api_key: Annotated[str, Header()]) -> Customer:
    if x_api_key not in CUSTOMERS:
        raise HTTPException(401)
    return CUSTOMERS[x_api_key]


async def customer_id(customer: Annotated[Customer, Depends(current_customer)]) -> int:
    return customer.id


async def customer_plan(customer: Annotated[Customer, Depends(current_customer)]) -> list[Policy]:
    return PLANS[customer.plan]


within_plan = limiter.limit(key=Depends(customer_id), policy=Depends(customer_plan))


@app.get("/reports")
async def reports(state: Annotated[Passage, Depends(within_plan)]) -> dict[str, object]:
    return {"reports": [], "tightest_limit": state.decision and state.decision.policy}
