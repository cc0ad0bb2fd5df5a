"""Writes the synthetic shop in this folder. Run it with `python sample_data/generate.py`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

# Each range with the month in which it sells best, if it has one.
RANGES = {
    ("baking", 12): "Whisk, Mixing bowl, Rolling pin, Loaf tin, Muffin tray, Cooling rack, "
    "Piping bag, Kitchen scale, Cookie cutters, Proofing basket, Flour sieve, Cake stand",
    ("coffee", None): "Burr grinder, French press, Moka pot, Milk frother, Espresso cups, "
    "Paper filters, Pour-over dripper, Bean canister, Tamper, Travel mug, Cold brew jug, Knock box",
    ("tea", 1): "Kettle, Teapot, Tea strainer, Tea caddy, Matcha bowl, Tea cosy, Glass cups, "
    "Honey dipper, Infuser bottle, Serving tray, Tea timer, Sugar bowl",
    ("cooking", None): "Cast iron skillet, Chef knife, Chopping board, Dutch oven, Wok, Saucepan, "
    "Garlic press, Pepper mill, Knife sharpener, Colander, Mortar and pestle, Toaster",
    ("grilling", 7): "Charcoal grill, Grill tongs, Skewers, Meat thermometer, Basting brush, "
    "Chimney starter, Cool box, Picnic blanket, Smoker chips, Burger press, Apron, Grill cover",
    ("garden", 4): "Watering can, Trowel, Pruning shears, Seed trays, Herb pots, Garden gloves, "
    "Plant labels, Compost bin, Bird feeder, Kneeling pad, Garden twine, Hose nozzle",
    ("bar", 12): "Cocktail shaker, Jigger, Corkscrew, Wine glasses, Ice mould, Decanter, "
    "Bar spoon, Muddler, Citrus squeezer, Coasters, Bottle stopper, Tumblers",
    ("storage", 9): "Glass jars, Lunch box, Spice rack, Bread bin, Beeswax wraps, Label maker, "
    "Drawer dividers, Vacuum flask, Freezer bags, Fruit basket, Egg holder, Oil bottle",
}
NEW = {"Matcha whisk": "tea", "Hand grinder": "coffee", "Grill brush": "grilling"}
REFILLS = [
    "paper-filters",
    "smoker-chips",
    "seed-trays",
    "freezer-bags",
    "piping-bag",
    "beeswax-wraps",
]
START = pd.Timestamp("2025-01-01")


def products() -> pd.DataFrame:
    rows = [
        (title.lower().replace(" ", "-"), title, name, month)
        for (name, month), titles in RANGES.items()
        for title in titles.split(", ")
    ]
    return pd.DataFrame(rows, columns=["item", "title", "range", "month"])


def tastes(
    shop: pd.DataFrame, traits: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One user's interest in each item and opinion of it: of its range, and of plain or fancy."""
    quality, fancy, _ = traits
    interest = random.normal(0, 0.7, len(RANGES))[pd.factorize(shop["range"])[0]]
    opinion = 3.4 + random.normal(0, 0.35) + quality + interest + random.normal(0, 0.7) * fancy
    return interest, opinion


def stars_of(opinion: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return np.clip(np.round(opinion + random.normal(0, 0.5, len(opinion))), 1, 5).astype(int)


def ratings(
    shop: pd.DataFrame, traits: np.ndarray, random: np.random.Generator, users: int
) -> pd.DataFrame:
    """Users choose what they rate: mostly what interests them, and what is well known."""
    fame = traits[2]
    size = len(shop)
    rows = []
    for user in range(1, users + 1):
        interest, opinion = tastes(shop, traits, random)
        count = int(np.clip(random.lognormal(3.2, 0.5), 3, 80))
        chosen = np.argsort(-(1.2 * interest + fame + random.gumbel(size=size)))[:count]
        stars = stars_of(opinion, random)
        first = random.integers(330)
        for item, day in zip(chosen, random.integers(first, 365, count), strict=True):
            rows.append(
                (f"u{user:03d}", shop["item"][item], stars[item], START + pd.Timedelta(days=day))
            )
    return pd.DataFrame(rows, columns=["user", "item", "rating", "date"])


def survey(
    shop: pd.DataFrame, traits: np.ndarray, random: np.random.Generator, users: int, questions: int
) -> pd.DataFrame:
    """New users, who each rate some items that were drawn for them at random."""
    rows = []
    for user in range(1, users + 1):
        stars = stars_of(tastes(shop, traits, random)[1], random)
        for item in random.permutation(len(shop))[:questions]:
            rows.append((f"s{user:03d}", shop["item"][item], stars[item]))
    return pd.DataFrame(rows, columns=["user", "item", "rating"])


def catalogue(shop: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """With prices, stock, and a few products that have not been on sale yet."""
    new = pd.DataFrame(NEW.items(), columns=["title", "range"])
    new["item"] = new["title"].str.lower().str.replace(" ", "-")
    every = pd.concat([shop, new], ignore_index=True)[["item", "title", "range"]]
    stock = np.where(random.random(len(every)) < 0.12, 0, random.integers(1, 80, len(every)))
    stock[len(shop) :] = 24
    price = np.round(random.lognormal(2.7, 0.6, len(every))) + 0.95
    return every.rename(columns={"range": "category"}).assign(price=price, stock=stock)


def orders(
    shop: pd.DataFrame, price: pd.Series, random: np.random.Generator, customers: int
) -> pd.DataFrame:
    """Order lines as a shop exports them, with guests, refills, postage and returns."""
    group, size = pd.factorize(shop["range"])[0], len(shop)
    fame, is_refill = random.normal(0, 0.6, size), shop["item"].isin(REFILLS).to_numpy()
    peak, rows = shop["month"].to_numpy(float), []
    for customer in range(10001, 10001 + customers):
        interest = random.normal(0, 1.4, len(RANGES))[group]
        first, pace = random.integers(340), random.gamma(1.2, 0.5)  # orders a month
        refill = np.argmax(np.where(is_refill, interest, -np.inf))
        for day in [first, *random.integers(first, 365, random.poisson(pace * (365 - first) / 30))]:
            date = START + pd.Timedelta(days=day, minutes=random.integers(480, 1200))
            season = np.nan_to_num(np.cos((date.month - peak) * np.pi / 6))
            basket = np.argsort(-(interest + fame + season + random.gumbel(size=size)))
            buyer = "" if random.random() < 0.08 else customer
            if random.random() < 0.25:
                rows.append((date, buyer, "postage", "Postage", 1, 4.5))
            for item in dict.fromkeys(
                [*basket[: 1 + random.poisson(1.5)], *[refill] * (random.random() < 0.4)]
            ):
                quantity = -1 if random.random() < 0.015 else 1 + random.poisson(0.3)
                rows.append(
                    (date, buyer, shop["item"][item], shop["title"][item], quantity, price[item])
                )
    columns = ["OrderDate", "CustomerID", "SKU", "Description", "Quantity", "UnitPrice"]
    lines = pd.DataFrame(rows, columns=columns).sort_values("OrderDate", kind="stable")
    lines.insert(0, "OrderNo", 50001 + pd.factorize(lines["OrderDate"])[0])
    return lines


def clicks(shop: pd.DataFrame, random: np.random.Generator, visits: int) -> pd.DataFrame:
    """A site's log. Visitors mostly follow links to the next few products, and seldom buy."""
    rows = []
    for minute in np.sort(random.integers(60 * 24 * 28, size=visits)):
        time = START + pd.Timedelta(minutes=minute)
        visitor = f"v{random.integers(visits):04d}"
        item = random.integers(len(shop))
        for _ in range(2 + random.poisson(2)):
            rows.append((visitor, time, shop["item"][item], "view"))
            if random.random() < 0.1:
                rows.append((visitor, time + pd.Timedelta(seconds=9), shop["item"][item], "buy"))
            time += pd.Timedelta(seconds=random.integers(20, 200))
            step = random.geometric(0.5) if random.random() < 0.8 else random.integers(len(shop))
            item = (item + step) % len(shop)
    return pd.DataFrame(rows, columns=["visitor", "time", "item", "event"])


def write(folder: Path) -> None:
    shop, random = products(), np.random.default_rng(2025)
    traits = random.normal(0, [[0.35], [0.6], [0.5]], (3, len(shop)))  # quality, fanciness, fame
    rated = ratings(shop, traits, random, 400)
    asked = survey(shop, traits, np.random.default_rng(2026), 200, 15)
    asked.to_csv(folder / "survey.csv", index=False)
    clicks(shop, np.random.default_rng(2027), 600).to_csv(folder / "clicks.csv", index=False)
    latest = rated["date"] >= "2025-12-29"
    (items := catalogue(shop, random)).to_csv(folder / "products.csv", index=False)
    rated[~latest].to_csv(folder / "ratings.csv", index=False)
    rated[latest].to_csv(folder / "new_ratings.csv", index=False)
    lines = orders(shop, items["price"], random, 800)
    for name, is_late in (("orders", False), ("new_orders", True)):
        part = lines[(lines["OrderDate"] >= "2025-12-25") == is_late]
        part.to_csv(folder / f"{name}.csv", index=False, date_format="%Y-%m-%d %H:%M")


if __name__ == "__main__":
    write(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
