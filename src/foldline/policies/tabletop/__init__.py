"""This package contains the policies that fold a garment on the table, from a plan or from language instructions."""
