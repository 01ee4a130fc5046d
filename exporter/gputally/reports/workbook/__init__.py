"""The workbook's layout, written once for both .xlsx and .xls."""
