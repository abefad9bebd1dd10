package io.reliableamqp.tests.recipes;

/** The rest of the application, which the tests replace with a mock. */
interface Services {
    void save(Order order);

    void cancelIfUnpaid(Order order);

    void ship(Order order);

    void call(Order order);

    void book(Object event);

    void alert(String text);
}
