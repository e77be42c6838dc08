.PHONY: check lint trace serve manual bundle tidy seed snapshot shopping profile size

check: ## run the tests
	python3 -m unittest discover -s tests

lint: ## check the syntax
	python3 -m compileall -q pantry tests

trace: ## measure coverage
	python3 -m trace --count --summary -C build --module unittest discover -s tests

serve: ## start the web server
	python3 -m http.server --bind 127.0.0.1

manual: ## build the documentation
	mkdir -p build && python3 -m pydoc pantry.stock > build/manual.txt

bundle: ## build a release archive
	mkdir -p build && tar czf build/pantry.tar.gz pantry

tidy: ## delete build files
	rm -rf build

seed: ## load the sample data
	printf "rice 2\nbeans 0\n" > stock.txt

snapshot: ## back up the stock file
	cp stock.txt stock.bak

shopping: ## print the shopping list
	python3 -m pantry stock.txt

profile: ## profile the program
	python3 -m cProfile -m pantry stock.txt

size: ## count the lines of code
	wc -l pantry/*.py
