"""This module defines the states and transitions of the policies that fold or hang a shirt from the air."""

from statemachine import State, StateMachine


class InAirStateMachine(StateMachine):
    """This state machine defines the allowed transitions.

    State and event names appear in trial records and in the documentation.
    """

    picking = State(initial=True)
    searching = State()
    turning = State()
    aiming = State()
    grasping = State()
    tensioning = State()
    checking = State()
    spreading = State()
    pinching = State()
    folding = State()
    hanging = State()
    done = State(final=True)
    failed = State(final=True)

    hung = searching.from_(picking, grasping, turning, checking)
    missed = picking.from_(picking, spreading, pinching) | turning.from_(searching, aiming, grasping)
    found = searching.to(aiming) | aiming.to(grasping) | spreading.to(pinching)
    paired = tensioning.from_(grasping, pinching)
    taut = tensioning.to(checking)
    doubted = checking.to(spreading)
    fold = checking.to(folding)
    hang = checking.to(hanging)
    released = done.from_(folding, hanging)
    dropped = picking.from_(searching, turning, aiming, grasping, tensioning, checking, spreading, pinching)
    gave_up = failed.from_.any()


def format_state_diagram() -> str:
    """Return the state machine in Mermaid notation, without the transitions from every state to `failed`."""
    arrows = [
        f"    {state.id} --> {transition.target.id}: {transition.event}"
        for state in InAirStateMachine.states
        for transition in state.transitions
        if transition.target.id != "failed"
    ]
    return "\n".join(["stateDiagram-v2", "    [*] --> picking", *arrows])
