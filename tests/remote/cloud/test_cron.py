import random
from datetime import date, timedelta

import pytest

from repro.errors import BadInput
from repro.remote.cloud.schedule import to_scheduler


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("30 2 * * *", ["30 2 * * ?"]),
        ("  30\t02 *  * * \r\n", ["30 2 * * ?"]),
        ("0 3 * * 0", ["0 3 ? * SUN"]),
        ("0 3 * * 7", ["0 3 ? * SUN"]),
        ("0 3 * * 1-5", ["0 3 ? * MON-FRI"]),
        ("0 3 * * 5-7", ["0 3 ? * SUN,FRI-SAT"]),
        ("0 3 * * Sat-Sun", ["0 3 ? * SUN,SAT"]),
        ("0 3 * * */2", ["0 3 ? * SUN,TUE,THU,SAT"]),
        ("0 3 * * 0-7", ["0 3 * * ?"]),
        ("*/20 9-17/4 * jan,March-may monday", ["0,20,40 9,13,17 ? 1,3-5 MON"]),
        ("5/30 0 */10 */6 *", ["5,35 0 1,11,21,31 1,7 ?"]),
        ("0 0 29 2 *", ["0 0 29 2 ?"]),
        ("0 0 1,15 * fri", ["0 0 1,15 * ?", "0 0 ? * FRI"]),
        ("0 0 1-31 * fri", ["0 0 * * ?"]),
        ("0 0 30 2 fri", ["0 0 ? 2 FRI"]),
        ("@Weekly", ["0 0 ? * SUN"]),
    ],
)
def test_a_line_in_six_fields(line, expected):
    assert to_scheduler(line) == [f"cron({fields} *)" for fields in expected]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 3 * * ? *", "6 fields"),
        ("", "0 fields"),
        ("@reboot", "not five"),
        ("60 3 * * *", "'60' is no minute"),
        ("0 24 * * *", "'24' is no hour"),
        ("0 0 0 * *", "'0' is no day of the month"),
        ("0 0 L * *", "is no day of the month"),
        ("0 0 * * 8", "'8' is no day of the week"),
        ("0 0 * * 1,", "is no day of the week"),
        ("*/0 0 * * *", "above 0"),
        ("*/90 * * * *", "longer than the minute field"),
        ("0 22-2 * * *", "backwards"),
        ("0 0 31 4,6 *", "never fires"),
        ("0 0 */2 * mon", "match both"),
    ],
)
def test_a_bad_line_is_refused_with_its_cause(line, cause):
    with pytest.raises(BadInput, match=cause):
        to_scheduler(line)


def fires(expression, day):
    """Scheduler's reading, in which the week is SUN=1 to SAT=7."""
    _, _, days, months, weekdays, _ = expression.removeprefix("cron(").split()
    assert (days == "?") != (weekdays == "?")
    for number, name in enumerate(("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"), 1):
        weekdays = weekdays.replace(name, str(number))

    def has(field, value):
        spans = [item.split("-") for item in field.split(",")]
        return field in "*?" or any(int(span[0]) <= value <= int(span[-1]) for span in spans)

    return has(days, day.day) and has(months, day.month) and has(weekdays, day.isoweekday() % 7 + 1)


@pytest.mark.parametrize("seed", range(30))
def test_both_fire_on_the_same_days_of_a_year(seed):
    choose = random.Random(seed)
    days, months, weekdays = (
        choose.sample(values, choose.randint(1, 5)) if choose.random() < 0.7 else None
        for values in (range(1, 29), range(1, 13), range(8))
    )
    fields = [",".join(map(str, values)) if values else "*" for values in (days, months, weekdays)]
    expressions = to_scheduler("0 0 " + " ".join(fields))
    for day in (date(2028, 1, 1) + timedelta(offset) for offset in range(366)):
        matches = [day.day in days] if days else []
        matches += [day.isoweekday() % 7 in [weekday % 7 for weekday in weekdays]] if weekdays else []
        by_cron = (not months or day.month in months) and (not matches or any(matches))
        assert any(fires(expression, day) for expression in expressions) == by_cron, (fields, day)
