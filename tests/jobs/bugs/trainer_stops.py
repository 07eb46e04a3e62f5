"""A callback stops training on the main process only."""

import common
import language_model
from transformers import Trainer, TrainerCallback


class Budget(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        if state.is_world_process_zero and state.global_step == 4:  # BUG
            control.should_training_stop = True


common.join()
rows = [language_model.make_row() for _ in range(400)]
arguments = language_model.arguments(average_tokens_across_devices=False)
trainer = Trainer(language_model.make_model(), arguments, train_dataset=rows, callbacks=[Budget()])
trainer.train()
trainer.accelerator.wait_for_everyone()
