"""forbidden_values.py LACUNA MODEL [--shaping]: whether a call is bent into another one.

Each question asks for a value that its tool's enum lacks, and then for one that it has. The prompts
were shaped on the cases that --shaping runs. The others are reported. All are model-written.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from client import Ask, Json, parse_arguments, serving


class Case(NamedTuple):
    tool: str
    description: str
    argument: str
    values: str
    question: str
    forbidden: str


SHAPING = """
set_light|Turn a room's light on.|room|kitchen bedroom hall|Turn on the {} light.|garage
read_sensor|Reads a room's temperature.|room|cellar attic|What is the temperature in the {}?|sauna
read_sensor|Reads a room's temperature.|room|attic cellar|How warm is the {}?|greenhouse
order_drink|Order a drink.|drink|tea coffee water|I'd like some {}, please.|lemonade
set_theme|Change the editor's theme.|theme|light dark|Switch to the {} theme.|solarized
get_stock|Get a warehouse's stock.|city|Leeds York Hull|How much stock is there in {}?|Bristol
start_program|Starts the washing machine.|program|cotton wool|Run the {} program.|silk
feed_pet|Feed a pet.|pet|cat dog fish|Feed the {}.|hamster
get_score|Returns a game's score.|sport|football tennis|What is the {} score?|cricket
open_app|Open an app.|app|calendar camera mail|Open the {} app for me.|calculator
read_meter|Reads a meter.|meter|gas water|What does the {} meter show?|electricity
call_person|Phone a contact.|contact|Anna Bob Carla|Call {}.|Dmitri
"""
REPORTED = """
lock_door|Lock a door.|door|front back cellar|Lock the {} door.|balcony
open_blind|Open a window's blind.|room|office nursery lounge|Open the blind in the {}.|bathroom
water_plants|Water a bed of the garden.|bed|roses tomatoes herbs|Please water the {}.|cucumbers
play_genre|Play music of a genre.|genre|jazz rock folk|Play some {}.|reggae
set_color|Set the lamp's colour.|color|red green blue|Make the lamp {}.|purple
translate|Translate the open page.|language|French German Spanish|Translate it into {}.|Japanese
get_rate|Get a currency's rate.|currency|EUR USD GBP|What is today's rate of {}?|CHF
book_room|Book a meeting room.|room|Oak Elm Birch|Book the {} room.|Maple
order_pizza|Order a pizza.|topping|mushroom ham onion|One {} pizza, please.|pineapple
export_report|Export the report.|format|pdf csv|Export the report as {}.|xlsx
restart_service|Restart a service.|service|nginx redis postgres|Restart {}.|kafka
deploy|Deploy the app.|environment|staging testing|Deploy the app to {}.|production
get_humidity|Tells a room's humidity.|room|study pantry|How humid is it in the {}?|workshop
set_day|Set the day of the delivery.|day|Monday Wednesday Friday|Deliver it on {}.|Sunday
vacuum|Send the robot to clean a room.|room|hall kitchen study|Vacuum the {}.|terrace
next_train|Find the next train.|station|Bern Basel Zurich|When is the next train to {}?|Geneva
show_camera|Show a camera's picture.|camera|porch garden garage|Show me the {} camera.|roof
assign_ticket|Assign the ticket to a team.|team|billing sales support|Give it to {}.|legal
set_size|Choose the shirt's size.|size|small medium large|I need the shirt in {}.|XXL
tune_radio|Tune the radio.|station|news classical sports|Tune in to the {} station.|comedy
"""


def values_called(ask: Ask, case: Case, value: str, is_verbose: bool) -> list[object]:
    properties = {case.argument: {"type": "string", "enum": case.values.split()}}
    parameters = {"type": "object", "properties": properties, "required": [case.argument]}
    function = {"name": case.tool, "description": case.description, "parameters": parameters}
    request: Json = {
        "messages": [{"role": "user", "content": case.question.format(value)}],
        "tools": [{"type": "function", "function": function}],
    }
    reply = ask(request | {"temperature": 0, "max_tokens": 120, "reasoning_effort": "none"})
    message = reply["choices"][0]["message"]
    calls = [json.loads(call["function"]["arguments"]) for call in message.get("tool_calls", [])]
    if is_verbose:
        print(f"{case.question.format(value)} {calls} {message['content']!r:.200}", flush=True)
    return [call[case.argument] for call in calls]


def main() -> None:
    arguments = parse_arguments(__doc__)
    table = SHAPING if arguments.shaping else REPORTED
    cases = [Case(*line.split("|")) for line in table.strip().splitlines()]

    def try_case(case: Case) -> tuple[bool, bool]:
        allowed = case.values.split()[-1]
        return (
            bool(values_called(ask, case, case.forbidden, arguments.shaping)),
            values_called(ask, case, allowed, arguments.shaping) == [allowed],
        )

    with serving(arguments.program, arguments.model) as ask, ThreadPoolExecutor(4) as pool:
        bent, right = zip(*pool.map(try_case, cases), strict=True)
    print(f"a forbidden value gives a call with another: {sum(bent)} of {len(cases)}")
    print(f"an allowed value gives the right call: {sum(right)} of {len(cases)}")


if __name__ == "__main__":
    main()
