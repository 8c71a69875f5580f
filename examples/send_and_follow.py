"""Send the robot to a station and follow it there, with pyzmq alone.

python send_and_follow.py STATION [TELEMETRY_PORT COMMAND_PORT]
"""

import json
import sys
import uuid

import zmq

station, *ports = sys.argv[1:]
telemetry_port, command_port = ports or (9872, 9873)

context = zmq.Context()
context.linger, context.rcvtimeo = 0, 5000
telemetry, commands = context.socket(zmq.SUB), context.socket(zmq.REQ)
telemetry.subscribe("job")
telemetry.subscribe("health")
telemetry.connect(f"tcp://127.0.0.1:{telemetry_port}")
commands.connect(f"tcp://127.0.0.1:{command_port}")


def ask(command, **fields):
    commands.send_json({"id": uuid.uuid4().hex, "command": command, **fields})
    reply = commands.recv_json()
    if not reply["ok"]:
        sys.exit(reply["error"]["message"])
    return reply


telemetry.recv_multipart()  # The heartbeat shows that the subscription is in place.
print("Stations:", ", ".join(each["name"] for each in ask("snapshot")["stations"]))
job = ask("send", station=station)["job"]

while job["state"] not in ("done", "returned", "failed", "cancelled"):
    topic, body = telemetry.recv_multipart()
    message = json.loads(body)
    if topic == b"health":
        print(message["standing"] or f"Moving, near {message['near']}")
    elif message["job"]["id"] == job["id"]:
        job = message["job"]
        print(message["text"])

sys.exit(job["state"] != "done")
