"""`roundtable run FILE`: propose, critique, revise, implement, test, validate. Start reading at `flow`."""
