"""The public sets of dated orders and clicks, as frames with the same columns."""

import pandas as pd

from benchmarks.common import DATA

RETAIL_FEES = ("POST", "DOT", "M", "m", "C2", "D", "S", "B", "BANK CHARGES", "AMAZONFEE", "CRUK")


def retail(*further: str) -> pd.DataFrame:
    """With its guests and returns, but without fees, which count for nobody."""
    rows = pd.read_csv(
        DATA / "online-retail/orders.csv.gz",
        dtype={"CustomerID": "Int64", "StockCode": str, "InvoiceNo": str},
        parse_dates=["InvoiceDate"],
    )
    names = {"InvoiceNo": "order", "CustomerID": "user", "StockCode": "item", "InvoiceDate": "date"}
    rows = rows.rename(columns=names | {"Quantity": "quantity"})
    return rows.loc[~rows["item"].isin(RETAIL_FEES), [*names.values(), "quantity", *further]]


def grocer(*further: str) -> pd.DataFrame:
    rows = pd.read_parquet(DATA / "grocer/transactions.parquet")
    names = {
        "basket_id": "order",
        "household_id": "user",
        "product_id": "item",
        "transaction_timestamp": "date",
    }
    return rows.rename(columns=names)[[*names.values(), "quantity", *further]]


def msstore() -> pd.DataFrame:
    rows = pd.read_csv(DATA / "msstore/orders.csv.gz", parse_dates=["time"])
    return rows.rename(columns={"time": "date"})


def tweets() -> pd.DataFrame:
    """movietweetings as clicks."""
    rows = pd.read_csv(DATA / "movietweetings/ratings.dat.gz", sep=":", header=None)
    return pd.DataFrame(
        {"user": rows[0], "item": rows[2], "date": pd.to_datetime(rows[6], unit="s")}
    )


def purchases(rows: pd.DataFrame) -> pd.DataFrame:
    """Customers' lines, without returns."""
    rows = rows.dropna(subset="user")
    if "event" in rows:
        rows = rows[rows["event"] == "purchase"]
    return rows[rows["quantity"] > 0] if "quantity" in rows else rows


def sides(rows: pd.DataFrame, cutoff: str, days: int = 30) -> tuple[pd.DataFrame, pd.DataFrame]:
    """All rows before the cutoff, and the purchases of the days after it."""
    elapsed = (rows["date"] - pd.Timestamp(cutoff)) / pd.Timedelta(days=1)
    return rows[elapsed < 0], purchases(rows[elapsed.between(0, days, "left")])
