"""Joins placement and sharing to the reports."""

from functools import partial

from nvlink_webhook.inspection._additions import Additions
from nvlink_webhook.placement._reports import gangs_being_placed, kept_room, overdue_pods
from nvlink_webhook.sharing._idle import idle_gpus
from nvlink_webhook.sharing._reports import (
    finished_sharers,
    foresee_seat,
    kept_by_its_share,
    recall_seat,
    seat_in_turn,
    unfit_kubelets,
)
from nvlink_webhook.sharing._steering import ShareAdvice

ADDITIONS = Additions(
    overdue_pods=partial(overdue_pods, advice=ShareAdvice),
    gangs_being_placed=gangs_being_placed,
    kept_room=partial(kept_room, advice=ShareAdvice),
    foresee_seat=foresee_seat,
    recall_seat=recall_seat,
    seat_in_turn=seat_in_turn,
    kept_by_its_share=kept_by_its_share,
    finished_sharers=finished_sharers,
    idle_gpus=idle_gpus,
    unfit_kubelets=unfit_kubelets,
)
