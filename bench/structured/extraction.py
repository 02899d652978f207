"""extraction.py LACUNA MODEL [--shaping]: how often a schema gets the facts of a text right.

It is held against the same model's free JSON, for a question that names the keys and their forms.
The prompt was shaped on the texts that --shaping runs. The others are reported. Texts and answers
are model-written.
"""

import json
import re
from concurrent.futures import ThreadPoolExecutor

from client import Ask, Json, parse_arguments, serving

SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "date": {"type": "string", "format": "date"},
        "amount": {"type": "number"},
    },
    "required": ["name", "date", "amount"],
}
QUESTION = "{}\n\nExtract the name, the date and the amount."
FORMS = (
    ' Answer with JSON alone, with the keys "name", "date" (YYYY-MM-DD) and "amount" (a number).'
)
# Each line has a text, its name, its date and its amount.
SHAPING = """
Invoice from Müller GmbH, 3 March 2026, over 412.50 euros.|Müller GmbH|2026-03-03|412.5
On July 19, 2024, Priya Nair paid $80.|Priya Nair|2024-07-19|80
Refund of 1,250.00 to Tom Berg, approved on the 2nd of May 2023.|Tom Berg|2023-05-02|1250
21 Nov 2025: received 9.99 from Acme Ltd.|Acme Ltd|2025-11-21|9.99
Lena Koch owes 300 pounds, due 14 February 2027.|Lena Koch|2027-02-14|300
"""
REPORTED = """
Receipt of Baker Street Books, 12 January 2025, total 23.40.|Baker Street Books|2025-01-12|23.4
Maria Lopez transferred 1500 dollars on August 4, 2022.|Maria Lopez|2022-08-04|1500
Rent of 875 euros was paid by Jonas Weber on 1 October 2024.|Jonas Weber|2024-10-01|875
Bill from Nordlicht AG, dated 28 February 2023: 64.90 francs.|Nordlicht AG|2023-02-28|64.9
On the 9th of June 2021, Aiko Tanaka donated 5,000 yen.|Aiko Tanaka|2021-06-09|5000
Dec 24, 2020. Gift card for Sam Carter, worth $50.|Sam Carter|2020-12-24|50
Fatima Khan was fined 120 pounds on 17 April 2026.|Fatima Khan|2026-04-17|120
Order by Pierre Dubois on 30 September 2025 for 249.99 euros.|Pierre Dubois|2025-09-30|249.99
A deposit of 2,300.50 came from Olga Ivanova on March 15, 2019.|Olga Ivanova|2019-03-15|2300.5
Quote from Green Roofs Inc, valid until 5 May 2027: $12,400.|Green Roofs Inc|2027-05-05|12400
Taxi fare of 18.70 paid to Luis Ortega, 22 July 2024.|Luis Ortega|2024-07-22|18.7
Chen Wei borrowed 700 yuan on November 11, 2023.|Chen Wei|2023-11-11|700
The prize of 10,000 dollars went to Nora Quinn on 6 Jan 2018.|Nora Quinn|2018-01-06|10000
Salary for Ahmed Saleh, paid 31 May 2025: 3,150.00.|Ahmed Saleh|2025-05-31|3150
Søren Holm bought a bicycle for 4200 kroner on 8 August 2026.|Søren Holm|2026-08-08|4200
Sept 2, 2022: Blue Fern Cafe charged 7.25.|Blue Fern Cafe|2022-09-02|7.25
Insurance premium of 96.12, billed by Helvetia on 10 December 2024.|Helvetia|2024-12-10|96.12
On 29 February 2024 Emma Stone returned a coat for 139 dollars.|Emma Stone|2024-02-29|139
Cheque to Kwame Mensah, 13 March 2021, for 640 cedis.|Kwame Mensah|2021-03-13|640
Lucía Gómez paid a fee of 35 euros on the 27th of October 2025.|Lucía Gómez|2025-10-27|35
Repair by Novak Motors, finished April 3, 2023, cost 518.75.|Novak Motors|2023-04-03|518.75
A tip of 4.50 was left by Ian Reid on 16 June 2020.|Ian Reid|2020-06-16|4.5
Grant of 25,000 euros awarded to Zofia Nowak on 20 Jan 2026.|Zofia Nowak|2026-01-20|25000
February 7, 2025. Subscription renewed by Raj Patel, 14.99.|Raj Patel|2025-02-07|14.99
Hotel Adler invoiced 386 euros on 25 August 2019.|Hotel Adler|2019-08-25|386
On 4 July 2027, Mia Larsen must repay 1,020 dollars.|Mia Larsen|2027-07-04|1020
Ticket for Omar Haddad, bought 18 November 2022 for 59.90.|Omar Haddad|2022-11-18|59.9
Yuki Mori won 275 dollars at the fair on May 23, 2021.|Yuki Mori|2021-05-23|275
Delivery by Swift Couriers on the 1st of December 2023, 8.80 due.|Swift Couriers|2023-12-01|8.8
Bonus of 950 pounds for Grace Adeyemi, 26 Sep 2024.|Grace Adeyemi|2024-09-26|950
"""


def is_right(ask: Ask, line: str, question: str, fields: Json, is_verbose: bool) -> bool:
    text, name, date, amount = line.split("|")
    request = {"messages": [{"role": "user", "content": question.format(text)}]} | fields
    reply = ask(request | {"temperature": 0, "max_tokens": 120, "reasoning_effort": "none"})
    answer = reply["choices"][0]["message"]["content"]
    if is_verbose:
        print(f"{text} {answer!r}", flush=True)
    try:
        found = json.loads(re.findall(r"\{.*?\}", answer, re.DOTALL)[0])
        return (found["name"], found["date"], float(found["amount"])) == (name, date, float(amount))
    except (IndexError, KeyError, TypeError, ValueError):
        return False


def main() -> None:
    arguments = parse_arguments(__doc__)
    lines = (SHAPING if arguments.shaping else REPORTED).strip().splitlines()
    ways: dict[str, tuple[str, Json]] = {
        "free JSON": (QUESTION + FORMS, {}),
        "by the schema": (QUESTION, {"json_schema": SCHEMA}),
    }
    with serving(arguments.program, arguments.model) as ask, ThreadPoolExecutor(4) as pool:
        for way, asked in ways.items():
            jobs = [pool.submit(is_right, ask, x, *asked, arguments.shaping) for x in lines]
            print(f"{way}: {sum(job.result() for job in jobs)} of {len(lines)}")


if __name__ == "__main__":
    main()
