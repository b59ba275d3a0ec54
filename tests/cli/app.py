"""The shop as an application for `sayso work` to import. Its ledger is in the current folder."""

from sayso import Gate
from tests.shop.ledger import Ledger
from tests.shop.tools import stock_detailed_refund

gate = Gate("support")
stock_detailed_refund(gate, Ledger("ledger"))
