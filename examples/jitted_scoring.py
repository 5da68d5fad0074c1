"""Score rows inside your own JAX code, and find which variable makes a row unusual."""

import jax

import tscm

model = tscm.random_model(columns=6, edges=7, leaves="linear", seed=0)
arrays = model.draw(jax.random.key(0), 100_000)


@jax.jit
def loss_and_gradient(model, arrays):
    return jax.value_and_grad(lambda model: -model.log_prob(arrays).mean(), allow_int=True)(model)


loss, gradient = loss_and_gradient(model, arrays)
name = next(name for name, kind in model.types.items() if kind == "continuous")
print(f"mean negative log-likelihood: {loss:.3f}")
print(f"its slope in the noise scale of {name}: {gradient[name].noise.scale:.4f}")

table = model.decode(arrays).head(1000)
table.loc[7, name] += 5.0
row = model.log_prob(table).argmin()
print(f"row {row} is the least likely; each variable's share:", model.contributions(table).loc[row], sep="\n")
