"""The engine: texts become token ids, ids become passes, passes share work, and logits are reduced on the device."""
