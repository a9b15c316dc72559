// A made-up format of three versions, which has every kind of addition.
#include "tests/unit/unit.h"

#include <unistd.h>

#include "lib/text.h"
#include "trace/store/temporary.h"
#include "trace/store/upgrade.h"

#define SITES "\nCREATE TABLE sites ( -- a comment, with a comma\n    id INTEGER PRIMARY KEY"
#define LABELS "\nCREATE TABLE labels (\n    id INTEGER PRIMARY KEY"
#define END "\n);\n"

static const char *const added[] = {[2] = "labels sites.label", [3] = "sites.depth labels.text"};
static const struct format formats[] = {
    {1, SITES END, added},
    {2, SITES ",\n    label INTEGER" END LABELS END "\nCREATE VIEW named AS SELECT id FROM sites;\n", added},
    {3,
     SITES ",\n    label INTEGER, -- a, b\n    depth INTEGER -- c, d" END LABELS ",\n    text TEXT" END
           "\nCREATE VIEW named AS SELECT id, depth FROM sites;\n",
     added},
};
static const struct format *const newest = &formats[2];

static char *folder, *path;
static struct database database;
static struct error error;

static void make(const struct format *format, const char *more)
{
    assert_true(temporary_folder(&folder, &error));
    path = heap_format("%s/trace.db", folder);
    assert_int_equal(fclose(fopen(path, "w")), 0);
    assert_true(database_connect(&database, path, &error) && format_create(format, &database, &error) &&
                database_script(&database, &error, "INSERT INTO sites (id) VALUES (7); %s", more));
    database_close(&database);
}

static void discard(void)
{
    database_close(&database);
    unlink(path);
    free(path);
    temporary_folder_remove(folder);
}

static int64_t number(const char *sql)
{
    int64_t result;
    assert_true(database_number(&database, sql, &result, &error));
    return result;
}

static void assert_is_newest(void)
{
    assert_int_equal(number("SELECT id FROM sites WHERE label IS NULL AND depth IS NULL"), 7);
    assert_int_equal(number("SELECT count(*) + count(text) FROM labels"), 0);
}

static void every_version_reads_as_the_newest(void **state)
{
    for (const struct format *format = formats; format <= newest; format++) {
        make(format, "");
        assert_true(database_open(&database, path, &error) && upgrade_for_reading(newest, &database, &error));
        assert_is_newest();
        assert_int_equal(database.version, format->version);
        assert_int_equal(number("PRAGMA user_version"), format->version);

        struct database file = database;
        sqlite3_int64 size;
        void *bytes = sqlite3_serialize(file.connection, "main", &size, 0);
        database_close(&file);
        assert_true(database_open_image(&database, "image", (struct image){bytes, (size_t)size}, &error) &&
                    upgrade_for_reading(newest, &database, &error));
        assert_is_newest();
        discard();
        sqlite3_free(bytes);
    }
}

static void every_version_can_become_the_newest(void **state)
{
    for (const struct format *format = formats; format <= newest; format++) {
        make(format, "");
        assert_true(database_connect(&database, path, &error) &&
                    upgrade_for_writing(newest, &database, &error));
        assert_is_newest();
        assert_int_equal(number("PRAGMA user_version"), newest->version);
        assert_int_equal(number("SELECT id FROM named WHERE depth IS NULL"), 7);
        assert_int_equal(number("SELECT count(*) FROM pragma_table_info('sites') WHERE type = 'INTEGER'"), 3);
        discard();
    }
}

static void a_users_own_names_are_not_taken_for_later_ones(void **state)
{
    make(formats, "CREATE TABLE labels AS SELECT 'mine' AS text; ALTER TABLE sites ADD label DEFAULT 1");
    assert_true(database_open(&database, path, &error) && upgrade_for_reading(newest, &database, &error));
    assert_is_newest();
    discard();
}

static void a_newer_version_is_refused(void **state)
{
    make(newest, "");
    assert_true(database_connect(&database, path, &error));
    assert_false(upgrade_for_writing(formats, &database, &error));
    assert_true(text_has(error.message, "upgrade gpumem"));
    discard();
}

UNIT_TESTS(cmocka_unit_test(every_version_reads_as_the_newest),
           cmocka_unit_test(every_version_can_become_the_newest),
           cmocka_unit_test(a_users_own_names_are_not_taken_for_later_ones),
           cmocka_unit_test(a_newer_version_is_refused))
