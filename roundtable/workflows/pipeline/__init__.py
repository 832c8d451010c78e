"""`roundtable run FILE`: propose, critique, revise, implement, test and validate. Start reading at `flow`."""
