/* Trains three tiny models by plain gradient descent, and prints each loss as it falls. geok
 * computes the losses and their gradients, on a GPU if there is one and else on the host. The
 * models themselves are a few lines of C. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <geok/geok.h>

enum {
    STEPS = 100,
    POINTS = 256,
    LETTERS = 26,
    LENGTH = 4,
    GROUP = 64
};

static geok_device device = GEOK_HOST;

static void check(geok_status status) {
    if (status != GEOK_OK) {
        fprintf(stderr, "%s\n", geok_last_error());
        exit(1);
    }
}

static size_t bytes_of(const geok_tensor *matrix) {
    return (size_t)(matrix->shape[0] * matrix->shape[1]) * sizeof(float);
}

static void upload(const geok_tensor *matrix, const void *values) {
    check(geok_copy(matrix->data, device, values, GEOK_HOST, bytes_of(matrix), NULL));
}

static void download(void *values, const geok_tensor *matrix) {
    check(geok_copy(values, GEOK_HOST, matrix->data, device, bytes_of(matrix), NULL));
}

/* An fp32 matrix on the device, which holds `values` unless they are NULL. */
static geok_tensor new_matrix(int rows, int columns, const void *values) {
    geok_tensor matrix = geok_tensor_2d(NULL, GEOK_F32, device, rows, columns);
    check(geok_malloc(device, bytes_of(&matrix), &matrix.data));
    if (values)
        upload(&matrix, values);
    return matrix;
}

static void free_matrices(const geok_tensor *const *matrices) {
    for (; *matrices; matrices++)
        check(geok_free(device, (*matrices)->data));
}

static float value_of(const geok_tensor *loss) {
    float value = 0;
    download(&value, loss);
    return value;
}

static void report(int step, const char *what, float value) {
    if (step % (STEPS / 4) == 0)
        printf("  step %3d  %s %.5f\n", step, what, value);
}

/* In [0, 1), and the same on every run. */
static float random_share(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (float)(state >> 40) * 0x1p-24F;
}

static void fit_a_line(void) {
    float x[POINTS], y[POINTS], values[POINTS];
    for (int i = 0; i < POINTS; i++) {
        x[i] = 4 * random_share() - 2;
        y[i] = 3 * x[i] - 1 + (i % 64 == 0 ? 20.0F : 0.0F);
    }
    const geok_tensor input = new_matrix(1, POINTS, NULL), target = new_matrix(1, POINTS, y),
                      loss = new_matrix(1, 1, NULL), grad = new_matrix(1, POINTS, NULL);
    geok_smooth_l1_loss_args args = GEOK_SMOOTH_L1_LOSS_ARGS_INIT;
    args.input = &input;
    args.target = &target;
    args.loss = &loss;
    args.grad = &grad;

    printf("Smooth L1: fit y = 3x - 1, despite four outliers\n");
    float slope = 0, offset = 0;
    for (int step = 0; step <= STEPS; step++) {
        for (int i = 0; i < POINTS; i++)
            values[i] = slope * x[i] + offset;
        upload(&input, values);
        check(geok_smooth_l1_loss(&args, NULL));
        report(step, "loss", value_of(&loss));
        download(values, &grad);
        for (int i = 0; i < POINTS; i++) {
            slope -= 0.1F * values[i] * x[i];
            offset -= 0.1F * values[i];
        }
    }
    printf("  y = %.1fx %+.1f\n", slope, offset);
    free_matrices((const geok_tensor *[]){&input, &target, &loss, &grad, NULL});
}

/* A model of four-letter words: the logits of each position's letter. */
typedef struct speller {
    float logits[LENGTH][LETTERS];
} speller;

static float probability(const speller *model, int position, int letter) {
    float sum = 0;
    for (int other = 0; other < LETTERS; other++)
        sum += expf(model->logits[position][other] - model->logits[position][letter]);
    return 1 / sum;
}

static int sample(const speller *model, int position) {
    float share = random_share();
    int letter = 0;
    while (letter < LETTERS - 1 && (share -= probability(model, position, letter)) >= 0)
        letter++;
    return letter;
}

static void print_likeliest_word(const speller *model) {
    char word[LENGTH + 1] = "aaaa";
    for (int t = 0; t < LENGTH; t++)
        for (int letter = 0; letter < LETTERS; letter++)
            if (model->logits[t][letter] > model->logits[t][word[t] - 'a'])
                word[t] = (char)('a' + letter);
    printf("  it spells \"%s\"\n", word);
}

typedef struct rollouts {
    int letters[GROUP][LENGTH];
    float logprobs[GROUP][LENGTH];
    float advantages[GROUP];
    float mean_reward;
} rollouts;

/* A word's reward is its share of right letters, and its advantage is that less the group's. */
static rollouts roll_out(const speller *model, const char *word) {
    rollouts group = {0};
    for (int i = 0; i < GROUP; i++) {
        for (int t = 0; t < LENGTH; t++) {
            const int letter = group.letters[i][t] = sample(model, t);
            group.logprobs[i][t] = logf(probability(model, t, letter));
            group.advantages[i] += letter == word[t] - 'a' ? 1.0F / LENGTH : 0;
        }
        group.mean_reward += group.advantages[i] / GROUP;
    }
    for (int i = 0; i < GROUP; i++)
        group.advantages[i] -= group.mean_reward;
    return group;
}

/* GRPO's loss stays near 0, since a group's advantages cancel. What falls is the error rate. */
static speller learn_from_rewards(const char *word) {
    float values[GROUP][LENGTH];
    for (int i = 0; i < GROUP * LENGTH; i++)
        values[i / LENGTH][i % LENGTH] = 1;
    const geok_tensor logprobs = new_matrix(GROUP, LENGTH, NULL),
                      advantages = new_matrix(GROUP, 1, NULL),
                      mask = new_matrix(GROUP, LENGTH, values), loss = new_matrix(1, 1, NULL),
                      grad = new_matrix(GROUP, LENGTH, NULL);
    geok_grpo_loss_args args = GEOK_GRPO_LOSS_ARGS_INIT;
    args.logprobs = &logprobs;
    args.advantages = &advantages;
    args.mask = &mask;
    args.loss = &loss;
    args.grad = &grad;

    printf("GRPO: learn to spell \"%s\" from rewards\n", word);
    speller model = {0};
    for (int step = 0; step <= STEPS; step++) {
        const rollouts group = roll_out(&model, word);
        upload(&logprobs, group.logprobs);
        upload(&advantages, group.advantages);
        check(geok_grpo_loss(&args, NULL));
        report(step, "wrong letters", 1 - group.mean_reward);
        download(values, &grad);
        /* d logprob / d logit is 1 for the sampled letter, less each letter's probability. */
        const speller before = model;
        for (int t = 0; t < LENGTH; t++)
            for (int letter = 0; letter < LETTERS; letter++) {
                const float share = probability(&before, t, letter);
                for (int i = 0; i < GROUP; i++)
                    model.logits[t][letter] -=
                        20 * values[i][t] * ((float)(letter == group.letters[i][t]) - share);
            }
    }
    print_likeliest_word(&model);
    free_matrices((const geok_tensor *[]){&logprobs, &advantages, &mask, &loss, &grad, NULL});
    return model;
}

static void distil(const speller *trained) {
    const geok_tensor student = new_matrix(LENGTH, LETTERS, NULL),
                      teacher = new_matrix(LENGTH, LETTERS, trained->logits),
                      loss = new_matrix(1, 1, NULL), grad = new_matrix(LENGTH, LETTERS, NULL);
    geok_reverse_kl_args args = GEOK_REVERSE_KL_ARGS_INIT;
    args.student = &student;
    args.teacher = &teacher;
    args.loss = &loss;
    args.grad = &grad;

    printf("Reverse KL: distil that model into a new one\n");
    speller model = {0}, slopes;
    for (int step = 0; step <= STEPS; step++) {
        upload(&student, model.logits);
        check(geok_reverse_kl(&args, NULL));
        report(step, "loss", value_of(&loss));
        download(slopes.logits, &grad);
        for (int t = 0; t < LENGTH; t++)
            for (int letter = 0; letter < LETTERS; letter++)
                model.logits[t][letter] -= 2 * slopes.logits[t][letter];
    }
    print_likeliest_word(&model);
    free_matrices((const geok_tensor *[]){&student, &teacher, &loss, &grad, NULL});
}

int main(void) {
    if (geok_is_available())
        device = GEOK_CUDA(0);
    printf("Training on %s.\n", device == GEOK_HOST ? "the host" : "GPU 0");
    fit_a_line();
    const speller trained = learn_from_rewards("geok");
    distil(&trained);
    return 0;
}
