"""A small simulator: the mass, stress and sag of a tube that spans 6 m under a load.

    python examples/tube.py DIAMETER WALL SUPPORTS ALLOY

Lengths are in mm. It prints its results as one line of JSON. A wall that is too thin for its
diameter buckles, and the run then fails, as those of a real solver do.
"""

import json
import math
import sys

LENGTH = 6000.0  # mm
LOAD = 4.0  # N/mm
SUPPORT_MASS = 1.5  # kg
SLENDEREST = 60  # the diameter over the wall

# Young's modulus in MPa, and the density in kg/mm^3.
ALLOYS = {"steel": (210e3, 7.85e-6), "aluminium": (70e3, 2.7e-6), "titanium": (110e3, 4.5e-6)}


def simulate(run):
    diameter, wall, supports = run["diameter"], run["wall"], run["supports"]
    if diameter > SLENDEREST * wall:
        raise RuntimeError("the wall buckled")
    modulus, density = ALLOYS[run["alloy"]]
    bore, span = diameter - 2 * wall, LENGTH / (supports - 1)
    area, inertia = math.pi / 4 * (diameter**2 - bore**2), math.pi / 64 * (diameter**4 - bore**4)
    return {
        "mass": density * area * LENGTH + SUPPORT_MASS * supports,  # kg
        "stress": LOAD * span**2 / 8 * diameter / (2 * inertia),  # MPa
        "sag": 5 * LOAD * span**4 / (384 * modulus * inertia),  # mm
    }


if __name__ == "__main__":
    diameter, wall, supports, alloy = sys.argv[1:]
    run = {"diameter": float(diameter), "wall": float(wall), "supports": int(supports)}
    print(json.dumps(simulate(run | {"alloy": alloy})))
