"""The limit on scoring speed: the arithmetic that a workload needs, and how fast this device multiplies matrices."""

import time

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from logitbook.extract.engine.cpu_products import LINEAR, one_dnn_fused


def best_product(device, dtype):
    """Operations a second, by the best of the libraries and shapes tried."""
    sizes = [(1024, 768, 3072), (2048, 2048, 2048)] if device == "cpu" else [(8192, 8192, 8192)]
    rates = []
    for n_rows, n_in, n_out in sizes:
        stock = torch.nn.Linear(n_in, n_out, False, device, getattr(torch, dtype)).requires_grad_(False)
        inputs = torch.randn(n_rows, n_in, device=device, dtype=stock.weight.dtype)
        can_pack = (device, dtype) == ("cpu", "float32") and torch.backends.mkldnn.is_available()
        for layer in [stock, one_dnn_fused(stock.weight, None, LINEAR)] if can_pack else [stock]:
            for _ in range(10):
                start = time.perf_counter()
                layer(inputs)[0, 0].item()
                rates.append(2 * n_rows * n_in * n_out / (time.perf_counter() - start))
    return max(rates)


class Needs:
    """Each distinct prefix goes through the layers once, and through the output layer if a stored value comes from it.

    That includes a text's last token, after which the probability of a word's end is stored.
    """

    def __init__(self, source):
        self.tokenizer = AutoTokenizer.from_pretrained(source)
        with torch.device("meta"):
            model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(source))
        self.head = model.get_output_embeddings().weight.numel()
        layers = [module for module in model.base_model.modules() if not isinstance(module, torch.nn.Embedding)]
        self.body = sum(weight.numel() for layer in layers for weight in layer.parameters(False) if weight.dim() == 2)
        self.after_attention = self.body // model.config.num_hidden_layers - 3 * model.config.hidden_size**2
        self.attention = 2 * model.config.num_hidden_layers * model.config.hidden_size  # for each token attended to

    def operations(self, work):
        nodes, read, n_attended = {}, set(), 0
        for context, continuation in work:
            before, ids = self.tokenizer([context, context + continuation], add_special_tokens=False).input_ids
            node = None
            for depth, token in enumerate(ids if before else [None, *ids], 1):
                n_attended += depth * ((node, token) not in nodes)
                node = nodes.setdefault((node, token), len(nodes))
                if depth >= len(before):
                    read.add(node)
        return 2 * (len(nodes) * self.body + n_attended * self.attention + len(read) * self.head)

    def masked_operations(self, texts):
        """For each token, its whole text goes through the layers. One position goes on after the last attention."""
        lengths = [len(ids) for ids in self.tokenizer(texts).input_ids]
        n_special = self.tokenizer.num_special_tokens_to_add()
        shared, own = self.body - self.after_attention, self.after_attention + self.head
        return 2 * sum((n - n_special) * (n * shared + n * n * self.attention + own) for n in lengths)
