"""Stand-ins for Open-Meteo, SerpApi and Wikipedia on one loopback server. All data is made up."""

import datetime
import math
import unicodedata
from dataclasses import dataclass

from tests.support.loopback import Loopback, Response

SERPAPI_KEY = "serpapi-key-for-tests"


@dataclass(frozen=True)
class City:
    """`names` holds the city, its region and its country, in English and then in Chinese."""

    names: str
    country_code: str
    latitude: float
    longitude: float
    population: int
    temperature: float
    weather_code: int
    feature_code: str = "PPLA"
    other_names: str = ""
    """Such as "de:München|:Monaco", where no language marks a name that is always searched."""

    def name_in(self, language):
        names = self.names.split("|")
        others = dict(name.split(":") for name in self.other_names.split("|") if name)
        return ({"zh": names[3]} | others).get(language) or names[0]

    def searched_names(self, language):
        return {self.name_in(each) for each in ("en", "", language)}

    def record(self, language):
        names = self.names.split("|")
        region, country = names[4:] if language == "zh" else names[1:3]
        name = self.name_in(language)
        fields = ("latitude", "longitude", "population", "feature_code", "country_code")
        place = {field: getattr(self, field) for field in fields}
        return {"name": name, "admin1": region, "country": country, **place}


CITIES = [
    City("Beijing|Chongqing|China|北京|重庆市|中国", "CN", 30.7, 108.7, 0, 9.9, 45, "PPL"),
    City("Beijing|Beijing|China|北京市|北京市|中国", "CN", 40, 116.4, 18_960_000, -3.5, 0, "PPLC"),
    City("Shanghai|Shanghai|China|上海|上海市|中国", "CN", 31.2, 121.5, 24_870_000, 8.2, 61),
    City("Guangzhou|Guangdong|China|广州|广东|中国", "CN", 23.1, 113.3, 16_090_000, 19.4, 2),
    City("Shenzhen|Guangdong|China|深圳|广东|中国", "CN", 22.5, 114.1, 17_490_000, 21.0, 1),
    City("Nanjing|Jiangsu|China|南京市|江苏|中国", "CN", 32.1, 118.8, 9_310_000, 5.6, 3),
    City("Hangzhou|Zhejiang|China|杭州|浙江|中国", "CN", 30.3, 120.2, 9_230_000, 7.1, 63),
    City("Chengdu|Sichuan|China|成都|四川|中国", "CN", 30.6, 104.1, 13_560_000, 10.3, 45),
    City("Harbin|Heilongjiang|China|哈尔滨|黑龙江|中国", "CN", 45.8, 126.7, 5_240_000, -18.7, 73),
    City("Tokyo|Tokyo|Japan|東京|东京都|日本", "JP", 35.7, 139.7, 9_730_000, 6.8, 1, "PPLC"),
    City("London|Ontario|Canada|伦敦|安大略|加拿大", "CA", 43.0, -81.2, 420_000, -6.1, 71, "PPL"),
    City("London|England|United Kingdom|倫敦|英格兰|英国", "GB", 51.5, -0.1, 8_960_000, 4.4, 53),
    City("Paris|Paris|France|巴黎|巴黎|法国", "FR", 48.9, 2.3, 2_130_000, 3.9, 3, "PPLC"),
    City("Paris|Texas|United States|巴黎|德州|美国", "US", 33.7, -95.6, 24_000, 12.5, 0, "PPL"),
    City("Berlin|Berlin|Germany|柏林|柏林|德国", "DE", 52.5, 13.4, 3_420_000, 0.6, 71, "PPLC"),
    City("New York|New York|United States|紐約|纽约州|美国", "US", 40.7, -74.0, 8_800_000, 1.7, 2),
    City("Austin|Texas|United States|奥斯汀|德州|美国", "US", 30.2, -97.7, 960_000, 15.2, 0),
    City("Sydney|NSW|Australia|悉尼|新州|澳大利亚", "AU", -33.9, 151.2, 5_230_000, 27.3, 80),
]  # fmt: skip

TESLA = {
    "answer_box": {
        "type": "finance_results",
        "title": "Tesla Inc",
        "exchange": "NASDAQ",
        "stock": "TSLA",
        "currency": "USD",
        "price": 412.37,
        "price_movement": {"price": 5.12, "percentage": 1.26, "movement": "Up"},
    },
    "organic_results": [
        {
            "title": "Tesla (TSLA) stock price",
            "link": "https://finance.example/tsla",
            "snippet": "The latest quote, history and news for Tesla.",
        }
    ],
}
PLACES = [
    ("Seoul Garden", 4.7, "12 Maple Street"),
    ("Charcoal House", 4.5, "48 River Road"),
    ("Kimchi Table", 4.4, "7 Station Square"),
    ("Gangnam Grill", 4.1, "230 Hill Avenue"),
]
ARTICLES = {
    "Mekong": "The Mekong is a river in Southeast Asia, about 4,900 km long.",
    "南京": "南京是江苏省的省会，有中山陵、夫子庙和玄武湖。",
}


class Services(Loopback):
    """`searches` maps a word of a query to Google's reply, and `articles` a title to its text."""

    def __init__(self):
        super().__init__(self._answer)
        self.cities = list(CITIES)
        self.searches = {"tesla": TESLA, "tsla": TESLA, "特斯拉": TESLA}
        self.articles = dict(ARTICLES)

    @property
    def env(self):
        """The settings that point here. Without SERPAPI_API_KEY, search uses Wikipedia."""
        services = ("SERPAPI", "GEOCODING", "WEATHER", "WIKIPEDIA")
        urls = {f"STEPWELL_{service}_URL": self.url for service in services}
        return urls | {"SERPAPI_API_KEY": SERPAPI_KEY}

    def _answer(self, request):
        routes = {
            "/v1/search": self._geocode,
            "/v1/forecast": self._forecast,
            "/search": self._serpapi,
            "/w/api.php": self._wikipedia,
        }
        route = routes.get(request.path)
        return route(request.query) if route else Response(status=404)

    def _geocode(self, query):
        """As in the service's source: no regions, and a list that is cut before it is narrowed."""
        name, _, area = (part.strip() for part in query.get("name", "").partition(","))
        language = query.get("language", "en")
        found = self._look_up(name, language)[: int(query.get("count", 10))]
        if len(area) > 1:
            areas = self._look_up(area, language)[:10]
            countries = {each.country_code for each in areas if each.feature_code == "PCLI"}
            found = [city for city in found if city.country_code in countries]
        results = [city.record(language) for city in found]
        return {"results": results} if results else {"generationtime_ms": 0.1}

    def _look_up(self, text, language):
        """Two characters match exactly, and more match the start of a name. Exact ones lead."""
        wanted, scores = _folded(text), {}
        for city in self.cities:
            for name in map(_folded, city.searched_names(language)):
                if len(text) > 1 and (name.startswith(wanted) if len(text) > 2 else name == wanted):
                    size = 1 / (1 + 25 * math.exp(-city.population / 50_000))
                    score = 1.5 / (len(name) - len(wanted) + 1) + size
                    scores[city] = max(score, scores.get(city, 0))
        return sorted(scores, key=scores.get, reverse=True)

    def _forecast(self, query):
        spot = float(query["latitude"]), float(query["longitude"])
        city = next(city for city in self.cities if (city.latitude, city.longitude) == spot)
        today, days = datetime.date.today(), range(int(query.get("forecast_days", 7)))
        return {
            "current_units": {
                "temperature_2m": "°C",
                "relative_humidity_2m": "%",
                "wind_speed_10m": "km/h",
            },
            "current": {
                "time": f"{today}T12:00",
                "temperature_2m": city.temperature,
                "apparent_temperature": round(city.temperature - 2, 1),
                "relative_humidity_2m": 40 + city.weather_code // 2,
                "weather_code": city.weather_code,
                "wind_speed_10m": 11.0,
            },
            "daily": {
                "time": [str(today + datetime.timedelta(day)) for day in days],
                "weather_code": [city.weather_code for _ in days],
                "temperature_2m_min": [round(city.temperature - 4 + day, 1) for day in days],
                "temperature_2m_max": [round(city.temperature + 3 + day, 1) for day in days],
                "precipitation_probability_max": [80 * (city.weather_code > 50) for _ in days],
            },
        }

    def _serpapi(self, query):
        if query.get("api_key") != SERPAPI_KEY:
            return Response({"error": "Invalid API key. Your API key should be here."}, 401)
        if query["engine"] == "google_maps":
            return {"local_results": [_place(*place) for place in PLACES]}
        replies = (reply for word, reply in self.searches.items() if word in query["q"].lower())
        return next(replies, {"error": "Google hasn't returned any results for this query."})

    def _wikipedia(self, query):
        wanted = query["srsearch"].casefold()
        hits = [
            {"title": title, "pageid": number, "snippet": f'<span class="x">{text}</span>'}
            for number, (title, text) in enumerate(self.articles.items(), 1)
            if title.casefold() in wanted
        ]
        return {"query": {"search": hits}}


def _folded(name):
    letters = unicodedata.normalize("NFD", name.lower())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def _place(title, rating, address):
    return {
        "title": title,
        "rating": rating,
        "reviews": int(rating * 100),
        "address": address,
        "type": "Korean barbecue restaurant",
        "hours": "Open ⋅ Closes 10 PM",
        "place_id": title.replace(" ", "-"),
    }
