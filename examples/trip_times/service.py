"""Predicts how long trips take, and stores how long they took. Run it with `uvicorn service:app`."""

import os
import sqlite3
from contextlib import closing

from fastapi import FastAPI
from model import train
from pydantic import BaseModel

import r2monitor

app = FastAPI()
model = train()
monitor = r2monitor.Client(
    os.environ.get("MONITOR_URL", "http://127.0.0.1:19722"), model="eta", spool="spool"
)


def execute(statement, *values):
    with closing(sqlite3.connect("trips.db", timeout=30)) as database, database:
        database.execute(statement, values)


execute("PRAGMA journal_mode = WAL")  # so that the monitor's reads never hold up a write
execute("CREATE TABLE IF NOT EXISTS arrivals (trip TEXT PRIMARY KEY, minutes REAL, updated_at TEXT)")
execute("CREATE INDEX IF NOT EXISTS by_update ON arrivals (updated_at)")


class Trip(BaseModel):
    city: str
    km: float


class Arrival(BaseModel):
    minutes: float


@app.post("/trips/{trip_id}")
def predict(trip_id: str, trip: Trip):
    minutes = model.predict([[trip.km]])[0]
    monitor.log(id=trip_id, prediction=minutes, city=trip.city, km=trip.km)
    return {"minutes": minutes}


@app.post("/trips/{trip_id}/arrival")
def arrive(trip_id: str, arrival: Arrival):
    """It knows nothing of the monitor, which reads the table."""
    execute("REPLACE INTO arrivals VALUES (?, ?, strftime('%Y-%m-%d %H:%M:%f'))", trip_id, arrival.minutes)
